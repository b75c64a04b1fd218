"""TF frame names and string ids that stay unique when several nodes share /tf."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FrameNames:
    """Plain REP-155 names in the root namespace; in `/front`, `body_1` becomes `body_front_1`."""

    namespace: str = "/"

    def get_person_id(self, track_id: int) -> str:
        """Return a person's string id, which is also the suffix of their TF frames."""
        return f"{self.namespace.replace('/', '_')}_{track_id}".lstrip("_")

    def get_topic_id(self, track_id: int) -> str:
        """Return an id that is a valid token of a topic name, which cannot start with a digit."""
        person_id = self.get_person_id(track_id)
        return f"p{person_id}" if person_id[0].isdigit() else person_id

    @property
    def view_frame(self) -> str:
        """A frame at the camera origin, with x forward and z up: RViz's fixed frame."""
        return f"{self.namespace}/humannet_view".lstrip("/")
