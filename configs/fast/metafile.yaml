Collections:
- Name: Fast laptop models
  License: Apache License 2.0
  README: configs/fast/README.md
  Frameworks:
  - PyTorch
Models:
- Name: fast-large
  In Collection: Fast laptop models
  Config: configs/fast/fast-large.py
  Metadata:
    Parameters: 2066403
    Batch Size: 6
  Results:
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 95.65
    Record: benchmarks/results/peers_cwf788.json
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 81.13
    Record: benchmarks/results/peers_peanut.json
- Name: fast
  In Collection: Fast laptop models
  Config: configs/fast/fast.py
  Metadata:
    Parameters: 372556
    Batch Size: 6
  Results:
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 95.84
    Record: benchmarks/results/peers_cwf788.json
  - Task: Semantic Segmentation
    Dataset: Peanut
    Metrics:
      mIoU: 81.05
    Record: benchmarks/results/peers_peanut.json
- Name: vegetation
  In Collection: Fast laptop models
  Config: configs/fast/vegetation.py
  Metadata:
    Parameters: 372488
    Iterations: 6000
    Batch Size: 10
  Weights: mmseg_crops/weights/vegetation.pth
- Name: seedling
  In Collection: Fast laptop models
  Config: configs/fast/seedling.py
  Metadata:
    Parameters: 372488
    Iterations: 10000
    Batch Size: 6
  Results:
  - Task: Semantic Segmentation
    Dataset: CWF-788
    Metrics:
      plant IoU: 95.23
      mIoU: 97.37
    Record: benchmarks/results/scores_seedling.json
  Weights: mmseg_crops/weights/seedling.pth
