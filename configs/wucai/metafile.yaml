Collections:
- Name: Lightweight U-Net for wucai seedlings
  License: Apache License 2.0
  Paper:
    Title: A Lightweight Semantic Segmentation Model of Wucai Seedlings Based on Attention
      Mechanism
  README: configs/wucai/README.md
  Frameworks:
  - PyTorch
Models:
- Name: deeplabv3
  In Collection: Lightweight U-Net for wucai seedlings
  Config: configs/wucai/deeplabv3.py
  Metadata:
    Parameters: 5691746
    Iterations: 400
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 84.7
      mIoU: 91.52
    Record: benchmarks/results/table_wucai.json
- Name: pspnet
  In Collection: Lightweight U-Net for wucai seedlings
  Config: configs/wucai/pspnet.py
  Metadata:
    Parameters: 46602082
    Iterations: 400
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 84.54
      mIoU: 91.44
    Record: benchmarks/results/table_wucai.json
- Name: segnet
  In Collection: Lightweight U-Net for wucai seedlings
  Config: configs/wucai/segnet.py
  Metadata:
    Parameters: 29435202
    Iterations: 400
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 61.08
      mIoU: 78.01
    Record: benchmarks/results/table_wucai.json
- Name: unet
  In Collection: Lightweight U-Net for wucai seedlings
  Config: configs/wucai/unet.py
  Metadata:
    Parameters: 7849634
    Iterations: 400
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 89.52
      mIoU: 94.21
    Record: benchmarks/results/table_wucai.json
- Name: unet_ema
  In Collection: Lightweight U-Net for wucai seedlings
  Config: configs/wucai/unet_ema.py
  Metadata:
    Parameters: 8113058
    Iterations: 400
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 88.41
      mIoU: 93.58
    Record: benchmarks/results/table_wucai.json
- Name: unet_mbc
  In Collection: Lightweight U-Net for wucai seedlings
  Config: configs/wucai/unet_mbc.py
  Metadata:
    Parameters: 5037154
    Iterations: 400
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 88.88
      mIoU: 93.84
    Record: benchmarks/results/table_wucai.json
- Name: unet_mbc_ema
  In Collection: Lightweight U-Net for wucai seedlings
  Config: configs/wucai/unet_mbc_ema.py
  Metadata:
    Parameters: 2443138
    Iterations: 1900
    Batch Size: 4
  Results:
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 93.66
      mIoU: 96.51
    Record: benchmarks/results/scores_wucai.json
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 89.65
      mIoU: 94.27
    Record: benchmarks/results/table_wucai.json
    Iterations: 400
