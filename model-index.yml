# Every config, for OpenMMLab's tools. A paper's collection holds its models and its baselines.
# The results are ours, in percent: docs/model-zoo.md and configs/fruit/README.md give their commands.
# No weights are published.
Collections:
  - Name: FieldNet
    README: docs/architecture.md
  - Name: Pruning
    README: configs/pruning/README.md
    Paper:
      Title: Recognition method for the pruning points of tomato lateral branches using improved Mask R-CNN
      URL: https://doi.org/10.11975/j.issn.1002-6819.2022.23.012
  - Name: Picking
    README: configs/picking/README.md
    Paper:
      Title: Development of detection model for tomato clusters based on improved YOLO v4 and ICNet
      URL: https://doi.org/10.6041/j.issn.1000-1298.2023.10.021
  - Name: Impurity
    README: configs/impurity/README.md
    Paper:
      Title: Ma, Zhang and Yang, on segmenting rice straw impurities with an improved Mask R-CNN
  - Name: Spraying
    README: configs/spraying/README.md
    Paper:
      Title: Xiao, Wang, Gao and Yao, on B-Mask R-CNN for tree crowns
  - Name: Fruit
    README: configs/fruit/README.md
    Paper:
      Title: Wang, Gong, Wang, Yang, Zhang and Liu, on multi-source image fusion with Mask R-CNN

Models:
  - Name: fieldnet-plant_dinov2-s_pruning
    In Collection: FieldNet
    Config: configs/pruning/fieldnet-plant_dinov2-s_pruning.py
    Metadata: {Training Resources: 10240 steps on one AMD EPYC core}
    Results:
      - Task: Cut points
        Dataset: tomato-plants (model-labelled, val)
        Metrics: {AP: 63.7, success: 12.7, precision: 100}
  - Name: fieldnet-plant_dinov2-b_pruning
    In Collection: FieldNet
    Config: configs/pruning/fieldnet-plant_dinov2-b_pruning.py
  - Name: fieldnet-plant_mnv4-s_pruning
    In Collection: FieldNet
    Config: configs/pruning/fieldnet-plant_mnv4-s_pruning.py
  - Name: fieldnet_mnv4-s_pruning
    In Collection: FieldNet
    Config: configs/pruning/fieldnet_mnv4-s_pruning.py
    Metadata: {Training Resources: 1322 steps on one AMD EPYC core}
    Results:
      - Task: Cut points
        Dataset: cherry-branches (val)
        Metrics: {success: 73.1, precision: 69.3}
  - Name: fieldnet_r50_pruning
    In Collection: FieldNet
    Config: configs/pruning/fieldnet_r50_pruning.py
  - Name: mask-rcnn_mnv3-eca_fpn_200e_tomato-branch
    In Collection: Pruning
    Config: configs/pruning/mask-rcnn_mnv3-eca_fpn_200e_tomato-branch.py
  - Name: mask-rcnn_mnv3-eca_fpn_200e_tomato-branch_cpu
    In Collection: Pruning
    Config: configs/pruning/mask-rcnn_mnv3-eca_fpn_200e_tomato-branch_cpu.py
    Metadata: {Training Resources: 10 minutes on one AMD EPYC core}
    Results:
      - Task: Instance Segmentation
        Dataset: cherry-branches (val)
        Metrics: {mask AP50: 34.1}
  - Name: mask-rcnn_mnv3_fpn_200e_tomato-branch
    In Collection: Pruning
    Config: configs/pruning/mask-rcnn_mnv3_fpn_200e_tomato-branch.py
  - Name: mask-rcnn_mnv3_fpn_200e_tomato-branch_cpu
    In Collection: Pruning
    Config: configs/pruning/mask-rcnn_mnv3_fpn_200e_tomato-branch_cpu.py
    Metadata: {Training Resources: 10 minutes on one AMD EPYC core}
    Results:
      - Task: Instance Segmentation
        Dataset: cherry-branches (val)
        Metrics: {mask AP50: 29.9}
  - Name: mask-rcnn_r50_fpn_200e_tomato-branch
    In Collection: Pruning
    Config: configs/pruning/mask-rcnn_r50_fpn_200e_tomato-branch.py
  - Name: mask-rcnn_r50_fpn_200e_tomato-branch_cpu
    In Collection: Pruning
    Config: configs/pruning/mask-rcnn_r50_fpn_200e_tomato-branch_cpu.py
    Metadata: {Training Resources: 10 minutes on one AMD EPYC core}
    Results:
      - Task: Instance Segmentation
        Dataset: cherry-branches (val)
        Metrics: {mask AP50: 2.5}
  - Name: centernet_r18_1000e_truss
    In Collection: Picking
    Config: configs/picking/centernet_r18_1000e_truss.py
  - Name: dc-yolov4_cspd53-dw_1000e_truss
    In Collection: Picking
    Config: configs/picking/dc-yolov4_cspd53-dw_1000e_truss.py
  - Name: dc-yolov4_cspd53-dw_1000e_truss_cpu
    In Collection: Picking
    Config: configs/picking/dc-yolov4_cspd53-dw_1000e_truss_cpu.py
    Metadata: {Training Resources: 15 minutes on one AMD EPYC core}
    Results:
      - Task: Object Detection
        Dataset: tomato-boxes (val)
        Metrics: {box AP: 24.8, box AP50: 53.9}
  - Name: deeplabv3plus_r50_500e_stem
    In Collection: Picking
    Config: configs/picking/deeplabv3plus_r50_500e_stem.py
  - Name: fieldnet-box_mnv4-s_truss
    In Collection: FieldNet
    Config: configs/picking/fieldnet-box_mnv4-s_truss.py
    Metadata: {Training Resources: 5000 steps on one AMD EPYC core}
    Results:
      - Task: Object Detection
        Dataset: tomato-boxes (val)
        Metrics: {box AP: 54.9, box AP50: 79.7}
  - Name: fieldnet-class_mnv4-s_stem
    In Collection: FieldNet
    Config: configs/picking/fieldnet-class_mnv4-s_stem.py
    Metadata: {Training Resources: 15 minutes on one AMD EPYC core}
    Results:
      - Task: Semantic Segmentation
        Dataset: grape-stems (val)
        Metrics: {mIoU: 81.2, mPA: 86.6}
  - Name: fieldnet-plant_dinov2-s_picking
    In Collection: FieldNet
    Config: configs/picking/fieldnet-plant_dinov2-s_picking.py
  - Name: fieldnet-plant_dinov2-b_picking
    In Collection: FieldNet
    Config: configs/picking/fieldnet-plant_dinov2-b_picking.py
  - Name: fieldnet-plant_mnv4-s_picking
    In Collection: FieldNet
    Config: configs/picking/fieldnet-plant_mnv4-s_picking.py
  - Name: fieldnet_mnv4-s_picking
    In Collection: FieldNet
    Config: configs/picking/fieldnet_mnv4-s_picking.py
  - Name: icnet_mnv2_500e_stem
    In Collection: Picking
    Config: configs/picking/icnet_mnv2_500e_stem.py
  - Name: icnet_mnv2_500e_stem_cpu
    In Collection: Picking
    Config: configs/picking/icnet_mnv2_500e_stem_cpu.py
    Metadata: {Training Resources: 15 minutes on one AMD EPYC core}
    Results:
      - Task: Semantic Segmentation
        Dataset: grape-stems (val)
        Metrics: {mIoU: 76.6, mPA: 80.8}
  - Name: icnet_r50_500e_stem
    In Collection: Picking
    Config: configs/picking/icnet_r50_500e_stem.py
  - Name: pspnet_r50_500e_stem
    In Collection: Picking
    Config: configs/picking/pspnet_r50_500e_stem.py
  - Name: unet_s5_500e_stem
    In Collection: Picking
    Config: configs/picking/unet_s5_500e_stem.py
  - Name: yolov4_cspd53_1000e_truss
    In Collection: Picking
    Config: configs/picking/yolov4_cspd53_1000e_truss.py
  - Name: yolov4_mnv3_1000e_truss
    In Collection: Picking
    Config: configs/picking/yolov4_mnv3_1000e_truss.py
  - Name: yolox_s_1000e_truss
    In Collection: Picking
    Config: configs/picking/yolox_s_1000e_truss.py
  - Name: fieldnet_mnv4-s_impurity
    In Collection: FieldNet
    Config: configs/impurity/fieldnet_mnv4-s_impurity.py
    Metadata: {Training Resources: 2447 steps on one AMD EPYC core}
    Results:
      - Task: Instance Segmentation
        Dataset: fibre-impurities (val)
        Metrics: {mask AP: 37.8, pixel F1: 80.0}
  - Name: mask-rcnn_r50_fpn_100e_rice-straw
    In Collection: Impurity
    Config: configs/impurity/mask-rcnn_r50_fpn_100e_rice-straw.py
  - Name: mask-rcnn_r50_fpn_100e_rice-straw_cpu
    In Collection: Impurity
    Config: configs/impurity/mask-rcnn_r50_fpn_100e_rice-straw_cpu.py
    Metadata: {Training Resources: 15 minutes on one AMD EPYC core}
    Results:
      - Task: Instance Segmentation
        Dataset: fibre-impurities (val)
        Metrics: {mask AP: 26.3, pixel F1: 69.6}
  - Name: mask-rcnn_x50-edge_fpn_100e_rice-straw
    In Collection: Impurity
    Config: configs/impurity/mask-rcnn_x50-edge_fpn_100e_rice-straw.py
  - Name: mask-rcnn_x50-edge_fpn_100e_rice-straw_cpu
    In Collection: Impurity
    Config: configs/impurity/mask-rcnn_x50-edge_fpn_100e_rice-straw_cpu.py
    Metadata: {Training Resources: 15 minutes on one AMD EPYC core}
    Results:
      - Task: Instance Segmentation
        Dataset: fibre-impurities (val)
        Metrics: {mask AP: 20.5, pixel F1: 67.6}
  - Name: retinex-hsv_fitted_rice-straw
    In Collection: Impurity
    Config: configs/impurity/retinex-hsv_fitted_rice-straw.py
    Results:
      - Task: Semantic Segmentation
        Dataset: fibre-impurities (val)
        Metrics: {mask AP: 3.8, pixel F1: 33.1}
  - Name: unet_s5-d16_100e_rice-straw
    In Collection: Impurity
    Config: configs/impurity/unet_s5-d16_100e_rice-straw.py
  - Name: b-mask-rcnn_r101_fpn_36e_tree-crown
    In Collection: Spraying
    Config: configs/spraying/b-mask-rcnn_r101_fpn_36e_tree-crown.py
  - Name: b-mask-rcnn_r50_fpn_36e_tree-crown
    In Collection: Spraying
    Config: configs/spraying/b-mask-rcnn_r50_fpn_36e_tree-crown.py
  - Name: b-mask-rcnn_r50_fpn_36e_tree-crown_cpu
    In Collection: Spraying
    Config: configs/spraying/b-mask-rcnn_r50_fpn_36e_tree-crown_cpu.py
    Metadata: {Training Resources: 3 minutes on one AMD EPYC core}
    Results:
      - Task: Instance Segmentation
        Dataset: synthetic orchards (test)
        Metrics: {mask AP: 52.6, mask AP50: 91.1}
  - Name: faster-rcnn_r50_fpn_36e_tree-crown
    In Collection: Spraying
    Config: configs/spraying/faster-rcnn_r50_fpn_36e_tree-crown.py
  - Name: fieldnet_mnv4-s_spraying
    In Collection: FieldNet
    Config: configs/spraying/fieldnet_mnv4-s_spraying.py
    Metadata: {Training Resources: 5 minutes on one AMD EPYC core}
    Results:
      - Task: Instance Segmentation
        Dataset: synthetic orchards (test)
        Metrics: {mask AP: 80.5, mask AP50: 100.0}
  - Name: kmeans_fitted_tree-crown
    In Collection: Spraying
    Config: configs/spraying/kmeans_fitted_tree-crown.py
  - Name: mask-rcnn_r50_fpn_36e_tree-crown
    In Collection: Spraying
    Config: configs/spraying/mask-rcnn_r50_fpn_36e_tree-crown.py
  - Name: mask-rcnn_r50_fpn_36e_tree-crown_cpu
    In Collection: Spraying
    Config: configs/spraying/mask-rcnn_r50_fpn_36e_tree-crown_cpu.py
    Metadata: {Training Resources: 3 minutes on one AMD EPYC core}
    Results:
      - Task: Instance Segmentation
        Dataset: synthetic orchards (test)
        Metrics: {mask AP: 48.6, mask AP50: 85.3}
  - Name: unet_s5-d16_36e_tree-crown
    In Collection: Spraying
    Config: configs/spraying/unet_s5-d16_36e_tree-crown.py
  - Name: fieldnet-box_mnv4-s_fruit
    In Collection: FieldNet
    Config: configs/fruit/fieldnet-box_mnv4-s_fruit.py
  - Name: fieldnet_mnv4-s_fruit
    In Collection: FieldNet
    Config: configs/fruit/fieldnet_mnv4-s_fruit.py
    Metadata: {Training Resources: 600 steps on one AMD EPYC core}
    Results:
      - Task: Instance Segmentation
        Dataset: synthetic fruit (test)
        Metrics: {box AP: 58.6, mask AP: 59.7}
  - Name: mask-rcnn_r50_fpn_40e_ripe-tomato-rgb
    In Collection: Fruit
    Config: configs/fruit/mask-rcnn_r50_fpn_40e_ripe-tomato-rgb.py
  - Name: mask-rcnn_r50_fpn_40e_ripe-tomato-rgbd
    In Collection: Fruit
    Config: configs/fruit/mask-rcnn_r50_fpn_40e_ripe-tomato-rgbd.py
  - Name: mask-rcnn_r50_fpn_40e_ripe-tomato-rgbdi
    In Collection: Fruit
    Config: configs/fruit/mask-rcnn_r50_fpn_40e_ripe-tomato-rgbdi.py
  - Name: mask-rcnn_r50_fpn_40e_ripe-tomato-rgbdi_cpu
    In Collection: Fruit
    Config: configs/fruit/mask-rcnn_r50_fpn_40e_ripe-tomato-rgbdi_cpu.py
  - Name: mask-rcnn_r50_fpn_40e_ripe-tomato-rgbi
    In Collection: Fruit
    Config: configs/fruit/mask-rcnn_r50_fpn_40e_ripe-tomato-rgbi.py
  - Name: otsu_fitted_ripe-tomato
    In Collection: Fruit
    Config: configs/fruit/otsu_fitted_ripe-tomato.py
    Results:
      - Task: Semantic Segmentation
        Dataset: synthetic fruit (test)
        Metrics: {box AP: 4.3, mask AP: 5.5}
  - Name: yolov3_d53_273e_ripe-tomato
    In Collection: Fruit
    Config: configs/fruit/yolov3_d53_273e_ripe-tomato.py
  - Name: yolov3_mnv4-s_ripe-tomato_cpu
    In Collection: Fruit
    Config: configs/fruit/yolov3_mnv4-s_ripe-tomato_cpu.py
    Metadata: {Training Resources: 600 steps on one AMD EPYC core}
    Results:
      - Task: Object Detection
        Dataset: synthetic fruit (test)
        Metrics: {box AP: 47.7}
