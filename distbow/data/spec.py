"""The `dataset` and `protocol` sections of a job."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

SUBFOLDERS = "subfolders"

DatasetName = Literal["scene15", "caltech4", "caltech101", "caltech256", "digits"]
Layout = Literal["auto", "classes", "splits", "batches", "list"]


class _Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )


class Columns(_Section):
    """Which columns of a label list to read, where their headings do not say."""

    path: str | None = Field(default=None, description="Heading of the column of file paths.")
    label: str | None = Field(default=None, description="Heading of the column of class names.")
    split: str | None = Field(
        default=None, description='Heading of the column of train, val and test; "" for none.'
    )
    group: str | None = Field(
        default=None, description='Heading of the column of groups; "" for none.'
    )


class DatasetSpec(_Section):
    """Where the images and their labels are."""

    path: Path | None = Field(
        default=None,
        description="A folder, a zip or tar archive, or a label list. It wins over `name`.",
    )
    name: DatasetName | None = Field(
        default=None, description="A public data set, downloaded once (`digits` needs no download)."
    )
    include: tuple[str, ...] | None = Field(
        default=None, min_length=1, description="Use only these classes."
    )
    exclude: tuple[str, ...] = Field(default=(), description="Leave out these classes.")
    groups: str | None = Field(
        default=None,
        min_length=1,
        description="Images that stay on one side of every split: `subfolders` (of each class), "
        "or a regular expression whose match in the file name (its brackets, if it has any) "
        "names the group.",
    )
    layout: Layout = Field(
        default="auto",
        description="Settles an ambiguous folder. Its top folders are `classes`, `splits` (train, "
        "val, test) or `batches` that each hold class folders; or its label `list` is read.",
    )
    columns: Columns = Field(
        default=Columns(), description="A label list's columns, where their headings do not say."
    )
    image_folder: Path | None = Field(
        default=None,
        description="The folder that a label list's paths start from, relative to the list.",
    )
    skip_unreadable: bool = Field(
        default=False, description="Leave out and report unreadable files instead of stopping."
    )

    @field_validator("include", "exclude", mode="before")
    @classmethod
    def _accept_one_class(cls, value: object) -> object:
        return (value,) if isinstance(value, str | int) else value

    @field_validator("groups")
    @classmethod
    def _check_pattern(cls, value: str | None) -> str | None:
        try:
            re.compile(value or "")
        except re.error as error:
            raise ValueError(f"{value!r} is not a regular expression: {error}") from None
        return value

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.path is None and self.name is None:
            raise ValueError("give a path or a name")
        return self


class Damage(_Section):
    """Damage done to a seeded share of the images."""

    kind: Literal["occlusion", "noise"] = Field(
        default="occlusion", description="A block of random grey patches, or Gaussian noise."
    )
    share: float = Field(default=0.5, ge=0, le=1, description="Share of the images to damage.")
    level: float = Field(
        default=0.3,
        ge=0,
        le=1,
        description="Share of the area that is covered, or the noise's standard deviation "
        "(black is 0, white 1).",
    )
    images: Literal["train", "test", "both"] = Field(
        default="train", description="Which side of the split is damaged."
    )


class Protocol(_Section):
    """How images are divided into training and test images."""

    train_per_class: int | None = Field(
        default=None, ge=1, description="Draw this many training images from each class."
    )
    train_fraction: float | None = Field(
        default=None, gt=0, lt=1, description="Draw this share of each class for training."
    )
    folds: int | None = Field(
        default=None, ge=2, description="Stratified cross-validation with this many folds."
    )
    file: Path | None = Field(
        default=None, description="Read the splits from a file that `distbow export --run` wrote."
    )
    test_per_class: int | None = Field(
        default=None, ge=1, description="Test on at most this many images of each class."
    )
    splits: int | None = Field(
        default=None,
        ge=1,
        description="How many random splits to draw: 5 unless set. A data set's own split is "
        "used once.",
    )
    seed: int = Field(default=0, ge=0, description="Seed of the splits.")
    shuffle_labels: bool = Field(
        default=False, description="Shuffle the labels: a control that must score at chance."
    )
    damage: Damage | None = Field(default=None, description="Occlude or add noise to some images.")

    @field_validator("file")
    @classmethod
    def _hold_from_any_folder(cls, value: Path | None) -> Path | None:
        return value and value.expanduser().absolute()

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        ways = ("train_per_class", "train_fraction", "folds", "file")
        given = [way for way in ways if getattr(self, way) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} exclude each other: set all but one to null")
        if self.folds and self.splits not in (None, 1, self.folds):
            raise ValueError(
                f"folds={self.folds} makes {self.folds} splits, not {self.splits}: "
                "set splits to null"
            )
        return self
