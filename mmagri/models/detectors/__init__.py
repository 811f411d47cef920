from mmagri.models.detectors.fieldnet import FieldNet

__all__ = ["FieldNet"]
