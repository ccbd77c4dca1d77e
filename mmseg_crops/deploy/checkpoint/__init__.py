"""``model.pth``: what it holds, and how it is read without running code."""
