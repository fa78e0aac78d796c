"""Names for the buffers of a plan, in the user's words where there are any."""

import re

from vicinal._display.records import Explanation


class Names:
    """The user's tensors keep their names, and the compiler's own values make way for them."""

    def __init__(self, found: Explanation, inputs: list[str], faults: int) -> None:
        self._taken = {word for name in inputs for word in re.findall(r"(?<![\w.])\w+", name)}
        forward, backward = found.forward, found.backward
        results = len(found.active) - faults
        outputs = [self.fresh("out")] if results == 1 else self._numbered("out", results)
        outputs += self._numbered("faults", faults)
        outputs += self._numbered("saved", forward.outputs - len(outputs))
        counts = [len(plan.buffers) - plan.inputs - plan.outputs for plan in (forward, backward)]
        temporaries = self._numbered("temp", sum(counts))
        self.forward = inputs + outputs + temporaries[: counts[0]]

        # A tensor with several roles has a slot for each, and autograd adds up their gradients.
        gradients = [
            f"{name}.grad" if inputs.count(name) == 1 else f"{name}.grad_as_{buffer.domain}"
            for name, buffer, is_wanted in zip(inputs, forward.buffers, found.wanted)
            if is_wanted
        ]
        self.backward = [
            *inputs,
            *(f"{name}.grad" for name, is_active in zip(outputs, found.active) if is_active),
            *(outputs[output] for output in found.saved),
            *(name for index, name in enumerate(gradients) if index not in found.passed_on),
            *temporaries[counts[0] :],
        ]

    def fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        return name

    def _numbered(self, stem: str, count: int) -> list[str]:
        return [self.fresh(f"{stem}{number}") for number in range(count)]
