"""What a dataset's ``manifest.json`` holds, and the checks made on reading it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Final, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import checksum, digest_of
from imgfeat.files.own_folders import DATASET_MANIFEST, is_dataset
from imgfeat.images import ReadOptions, image_files
from imgfeat.legend import LabelClass, Legend
from imgfeat.limits import MOST_CLASSES, MOST_PIXELS
from imgfeat.pipelines.splitting import RoleCounts, SplitMethod, Unit
from imgfeat.regions import Role

VERSION: Final = 2  # version 1 lacks only fields that have defaults

SetName = Literal["learn", "validation", "test", "buffer"]
SET_NAMES: dict[int, SetName] = {1: "learn", 2: "validation", 3: "test", 4: "buffer"}
SET_LEGEND = Legend(
    (
        LabelClass(Role.LEARN.value, "learn", (0, 114, 178)),
        LabelClass(Role.VALIDATION.value, "validation", (240, 228, 66)),
        LabelClass(Role.TEST.value, "test", (213, 60, 0)),
        LabelClass(Role.BUFFER.value, "buffer", (170, 170, 170)),
    )
)

_READ_OPTIONS = TypeAdapter(ReadOptions)
_ColourValue = Annotated[int, Field(ge=0, le=255)]
_Number = Annotated[int, Field(ge=1, le=255)]
_PixelCount = Annotated[int, Field(ge=1, le=MOST_PIXELS)]
_Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
_Text = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class _ManifestRecord(BaseModel):
    model_config = ConfigDict(frozen=True)


class DatasetFile(_ManifestRecord):
    path: _Text  # relative to the dataset's folder
    sha256: _Digest

    @classmethod
    def of(cls, folder: Path, path: str) -> Self:
        return cls(path=path, sha256=checksum(folder / path))

    def is_intact(self, folder: Path) -> bool:
        return checksum(folder / self.path) == self.sha256


class DatasetClass(_ManifestRecord):
    number: _Number
    name: _Text
    colour: tuple[_ColourValue, _ColourValue, _ColourValue]


class DatasetEntry(_ManifestRecord):
    """One labelled plane."""

    name: _Text
    image: DatasetFile
    plane: Annotated[int, Field(ge=0)]
    shape: tuple[_PixelCount, _PixelCount]
    labels: DatasetFile
    split: DatasetFile
    samples: DatasetFile
    preview: DatasetFile
    pixels: dict[SetName, dict[_Number, _PixelCount]]  # by class number
    picture_digest: _Digest  # equal for copies of a picture, however they are turned
    footprint_digest: _Digest  # equal while the same pixels are labelled
    recipe_digest: _Digest  # equal while its files would come out the same
    group: _Text | None = None  # the first name among the images that it was kept with
    objects: DatasetFile | None = None  # a mask of object numbers
    partly_outlined: bool = False

    @property
    def products(self) -> tuple[DatasetFile, ...]:
        return self.labels, self.split, self.samples, self.preview, *filter(None, [self.objects])

    @property
    def counts(self) -> RoleCounts:
        return {
            (number, Role[name.upper()].value): pixels
            for name, by_class in self.pixels.items()
            for number, pixels in by_class.items()
        }

    @model_validator(mode="after")
    def _stays_inside(self) -> Self:
        for file in self.products:
            if Path(file.path).anchor or ".." in Path(file.path).parts:
                raise ValueError(f"{file.path!r} lies outside the dataset")
        if not self.counts:
            raise ValueError("an image has no labelled pixels")
        return self


class Settings(_ManifestRecord, extra="allow"):
    """What a build was asked for; the next build of the same folder starts from these.

    The fields of ``ReadOptions`` stand beside them.
    """

    split: SplitMethod = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    bank: _Text = "default"
    samples: _PixelCount = 1  # per image, class and set
    copies: bool = False
    group: _Text | None = None
    instances: tuple[_Text, ...] = ()

    @property
    def reading(self) -> ReadOptions:
        return _READ_OPTIONS.validate_python(self.model_extra)

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        _READ_OPTIONS.validate_python(self.model_extra)
        return self


class DatasetManifest(_ManifestRecord):
    format: Literal["imgfeat-dataset"]
    version: Literal[1, 2]
    classes: Annotated[tuple[DatasetClass, ...], Field(min_length=1, max_length=MOST_CLASSES)]
    background: _Number | None
    instances: tuple[_Number, ...] = ()  # the classes whose objects are numbered
    settings: Settings
    unit: Unit
    gap_px: _PixelCount | None
    features: tuple[_Text, ...]
    describer: JsonValue
    images: Annotated[tuple[DatasetEntry, ...], Field(min_length=1)]
    # Sets by picture digest of whole images that have left, in case they come back.
    former: dict[_Digest, Literal["learn", "validation", "test"]]

    @property
    def legend(self) -> Legend:
        classes = (LabelClass(entry.number, entry.name, entry.colour) for entry in self.classes)
        return Legend(tuple(sorted(classes)), self.background)

    @property
    def counts(self) -> list[RoleCounts]:
        return [entry.counts for entry in self.images]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        numbers = {entry.number for entry in self.classes}
        used = {number for counts in self.counts for number, _ in counts}
        used |= {*filter(None, [self.background]), *self.instances}
        if len(numbers) < len(self.classes) or not used <= numbers:
            raise ValueError("class numbers are repeated or not listed")
        if len({entry.name for entry in self.images}) < len(self.images):
            raise ValueError("two images have one name")
        is_mixed = (len(entry.pixels) > 1 or "buffer" in entry.pixels for entry in self.images)
        if self.unit == "images" and any(is_mixed):
            raise ValueError("a whole image is not in one set")
        return self


def read_manifest(folder: Path) -> DatasetManifest:
    """Read and check a dataset's manifest, of any version up to the present one."""
    if not is_dataset(folder):
        raise ImgfeatError(
            f"{folder} is not a dataset: it has no imgfeat {DATASET_MANIFEST}. "
            "Make one with `imgfeat dataset build`, or give images and labels."
        )
    path, remedy = folder / DATASET_MANIFEST, "Restore it, or run `imgfeat dataset build --fresh`."
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ImgfeatError(f"{path} is not JSON in UTF-8 ({error}). {remedy}") from None
    version = content.get("version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise ImgfeatError(
            f"{path} has format version {version}, but this imgfeat reads up to {VERSION}. "
            "Upgrade imgfeat."
        )
    try:
        return DatasetManifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top"
        raise ImgfeatError(f"{path} is damaged at {where!r}: {first['msg']}. {remedy}") from None


def write_manifest(folder: Path, manifest: DatasetManifest) -> None:
    """With a list of the classes among the masks, so that they can be given as labels."""
    names = "".join(f"{entry.number}: {entry.name}\n" for entry in manifest.classes)
    (folder / "labels").mkdir(exist_ok=True)
    (folder / "labels/classes.txt").write_text(names, encoding="utf-8")
    (folder / DATASET_MANIFEST).write_text(
        manifest.model_dump_json(indent=1) + "\n", encoding="utf-8"
    )


def image_checksum(path: Path, reading: ReadOptions) -> str:
    """Of the file, or of all files of an image that is put together; "" if one is missing."""
    with suppress(ValueError, OSError):
        files = image_files(path, reading)
        if files[0] == path and not (reading.join or reading.stack):
            return checksum(path)
        if all(sums := [checksum(file) for file in files]):
            return digest_of(sums)
    return ""
