"""What is pickled carries the number of its format, so that no version misreads what a later one saved."""


def check_format(what: str, saved: int, known: int) -> None:
    if saved != known:
        raise ValueError(
            f"this {what} was saved in format {saved}, and this version of Vicinal reads "
            f"format {known}: upgrade Vicinal to load it"
        )
