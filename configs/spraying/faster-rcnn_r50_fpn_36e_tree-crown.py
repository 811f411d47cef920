# The Faster R-CNN baseline: plain Mask R-CNN without its masks. The job sprays whole boxes.
_base_ = "./mask-rcnn_r50_fpn_36e_tree-crown.py"

model = dict(type="FasterRCNN")
del _base_.model.roi_head["mask_roi_extractor"], _base_.model.roi_head["mask_head"]
_base_.train_pipeline[0].update(with_mask=False)
