"""Joint training of both depth networks on scenes that are stored and cropped on the GPU.

A GPU consumes samples much faster than the CPU cores simulate them. The cores therefore only
simulate, and both networks reuse each scene many times with new augmentation.
"""
