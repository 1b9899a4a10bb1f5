"""The base of the models that define a stored format."""

from pydantic import BaseModel, ConfigDict


class Stored(BaseModel):
    """Part of a stored format. It takes only the keys that it names, from JSON or from an object's attributes."""

    model_config = ConfigDict(frozen=True, extra="ignore", from_attributes=True)
