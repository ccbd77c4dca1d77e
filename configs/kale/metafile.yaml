Collections:
- Name: Swin-UperNet with CAM and ARM for kale
  License: Apache License 2.0
  Paper:
    Title: A Study of Kale Recognition Based on Semantic Segmentation
  README: configs/kale/README.md
  Frameworks:
  - PyTorch
Models:
- Name: deeplabv3plus_r50
  In Collection: Swin-UperNet with CAM and ARM for kale
  Config: configs/kale/deeplabv3plus_r50.py
  Metadata:
    Parameters: 41197747
    Iterations: 300
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 73.84
      mPA: 80.31
    Record: benchmarks/results/table_kale.json
- Name: fcn_r50
  In Collection: Swin-UperNet with CAM and ARM for kale
  Config: configs/kale/fcn_r50.py
  Metadata:
    Parameters: 47105603
    Iterations: 300
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 60.9
      mPA: 67.8
    Record: benchmarks/results/table_kale.json
- Name: pspnet_r50
  In Collection: Swin-UperNet with CAM and ARM for kale
  Config: configs/kale/pspnet_r50.py
  Metadata:
    Parameters: 46583363
    Iterations: 300
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 56.02
      mPA: 61.71
    Record: benchmarks/results/table_kale.json
- Name: unet_r50
  In Collection: Swin-UperNet with CAM and ARM for kale
  Config: configs/kale/unet_r50.py
  Metadata:
    Parameters: 43713475
    Iterations: 300
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 75.03
      mPA: 80.29
    Record: benchmarks/results/table_kale.json
- Name: upernet_r50
  In Collection: Swin-UperNet with CAM and ARM for kale
  Config: configs/kale/upernet_r50.py
  Metadata:
    Parameters: 64023107
    Iterations: 300
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 74.25
      mPA: 80.81
    Record: benchmarks/results/table_kale.json
- Name: upernet_swin
  In Collection: Swin-UperNet with CAM and ARM for kale
  Config: configs/kale/upernet_swin.py
  Metadata:
    Parameters: 58942653
    Iterations: 300
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 79.48
      mPA: 85.09
    Record: benchmarks/results/table_kale.json
- Name: upernet_swin_arm
  In Collection: Swin-UperNet with CAM and ARM for kale
  Config: configs/kale/upernet_swin_arm.py
  Metadata:
    Parameters: 61848531
    Iterations: 300
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 77.92
      mPA: 83.22
    Record: benchmarks/results/table_kale.json
- Name: upernet_swin_cam
  In Collection: Swin-UperNet with CAM and ARM for kale
  Config: configs/kale/upernet_swin_cam.py
  Metadata:
    Parameters: 59216913
    Iterations: 300
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 78.03
      mPA: 85.13
    Record: benchmarks/results/table_kale.json
- Name: upernet_swin_cam_arm
  In Collection: Swin-UperNet with CAM and ARM for kale
  Config: configs/kale/upernet_swin_cam_arm.py
  Metadata:
    Parameters: 62122791
    Iterations: 1200
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 83.78
      mPA: 88.46
    Record: benchmarks/results/scores_kale.json
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 77.46
      mPA: 82.53
    Record: benchmarks/results/table_kale.json
    Iterations: 300
