"""Whether a plant's log still looks like what the policy was confirmed on."""
