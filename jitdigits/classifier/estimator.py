"""A method's settings, and what scikit-learn asks of an estimator."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from jitdigits import settings
from jitdigits.errors import InputError
from jitdigits.settings import checked, declared
from jitdigits.support.threads import core_count


@dataclass(kw_only=True, eq=False)
class Estimator:
    method: ClassVar[str]  # its name in model files and reports

    seed: int = settings.SEED
    threads: int | None = settings.THREADS
    deskew: bool = settings.DESKEW

    def checked_settings(self) -> dict[str, Any]:
        """Every setting that shapes the result."""
        known = declared(type(self)).items()
        values = {name: checked(name, s.check, getattr(self, name)) for name, s in known}
        del values["threads"]
        return values

    def thread_count(self) -> int:
        return self.threads or core_count()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in declared(type(self))}

    def set_params(self, /, **params: Any) -> Self:
        known = declared(type(self))
        if unknown := params.keys() - known.keys():
            raise InputError(
                f"{self.method} has no setting {min(unknown)}; it has {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_fitted", False)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(three_d_array=True, positive_only=True),
        )
