_base_ = "./yolov4_cspd53_1000e_truss.py"

# The paper's anchors, which `fit_anchors` replaces with those that its method finds in your labels.
paper_anchors = [
    [(126, 55), (55, 138), (266, 295)],
    [(59, 50), (45, 69), (75, 79)],
    [(18, 20), (28, 34), (40, 45)],
]
model = dict(backbone=dict(depthwise=True), bbox_head=dict(anchor_generator=dict(base_sizes=paper_anchors)))
fit_anchors = dict(type="GIoUAnchorClustering", distance="giou")
