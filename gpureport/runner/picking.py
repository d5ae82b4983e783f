"""What `-k` picks."""

from collections.abc import Iterable

from gpureport.results.identity import label_of


class Picker:
    """A whole id picks that case alone. The digest in a captured kernel's name may be left out."""

    def __init__(self, text: str, ids: Iterable[str]) -> None:
        self.text = text
        self.is_whole_id = bool(text) and any(text in (each, label_of(each)) for each in ids)

    def picks(self, id_: str) -> bool:
        if self.is_whole_id:
            return self.text in (id_, label_of(id_))
        return self.text in id_ or self.text in label_of(id_)
