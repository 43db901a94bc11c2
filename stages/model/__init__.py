"""The networks, described once. Only `build` needs anything beyond numpy to be imported."""
