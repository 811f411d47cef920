_base_ = ["../_base_/models/yolov4.py", "../_base_/training/truss-1000e.py"]
