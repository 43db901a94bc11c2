"""What the tutorial's policy needs on a Cortex-M4: flash, stack, and instructions in a call."""

import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path

from monitoring import tutorial

ARM = ["arm-none-eabi-gcc", "-O2", "-mcpu=cortex-m4", "-mfloat-abi=hard", "--specs=picolibc.specs"]
MEMORY = "__flash=0 __flash_size=4M __ram=0x20000000 __stack_size=16k"
SHAPES = {"usual": {}, "small": {"hidden": [32, 32], "blocks": 0}}
MAIN = """#include "policy.h"
int main(void) {
    float obs[] = {0.85f, 326.0f}, base[] = {300.0f}, action[1];
    float state[POLICY_STATE_SIZE] = {0}, new_state[POLICY_STATE_SIZE];

    for (int n = 0; n < CALLS; n++) policy_act(obs, base, state, action, new_state);
}
"""


def instructions(calls: int) -> int:
    """Of a whole program. The emulator logs a line for each."""
    Path("main.c").write_text(MAIN)
    layout = [f"-Wl,--defsym={each}" for each in MEMORY.split()]
    hosted = ["--oslib=semihost", "--crt0=semihost", *layout, f"-DCALLS={calls}"]
    subprocess.run([*ARM, *hosted, "main.c", "policy.o", "-lm", "-o", "main.elf"], check=True)
    machine = "qemu-system-arm -machine mps2-an386 -nographic -semihosting -kernel main.elf"
    logging = "-singlestep -d exec,nochain -D trace"
    subprocess.run([*machine.split(), *logging.split()], check=True, stdin=subprocess.DEVNULL)
    return Path("trace").read_text().count("Trace")


def measure(name: str) -> None:
    config = tutorial().policies(**SHAPES[name]).evaluation(promote="manual", limits={})
    with config.build(name) as algorithm:
        algorithm.train()
        algorithm.export("policy.c", round=1)
    # Linked alone, with all that it takes from libm and libgcc.
    alone = ["-nostartfiles", "-Wl,--entry=policy_act,--defsym=__flash_size=4M"]
    subprocess.run([*ARM, "-fstack-usage", "-c", "policy.c"], check=True)
    subprocess.run([*ARM, *alone, "policy.o", "-lm", "-o", "linked"], check=True)
    flash = subprocess.check_output(["arm-none-eabi-size", "linked"], text=True).split()[6]
    doubles = subprocess.check_output(["arm-none-eabi-nm", "linked"], text=True).count("__aeabi_d")
    stack = Path("policy.su").read_text().split()[1]
    print(
        f"{name}: flash {flash}, stack {stack}, {doubles} double-precision routines, "
        f"{instructions(2) - instructions(1):,} instructions"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for shape in SHAPES:
            measure(shape)
