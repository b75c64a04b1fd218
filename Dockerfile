# docker build --build-arg ROS_DISTRO=jazzy --tag humannet_ros .
# ROS_DISTRO is humble, jazzy, kilted or lyrical. The steps are those of docs/install.md.
# This file has not been built.
ARG ROS_DISTRO=jazzy
FROM ros:${ROS_DISTRO}-ros-base

SHELL ["/bin/bash", "-c"]
WORKDIR /opt/humannet
COPY . src/humannet_ros

RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-dev python3-venv \
    && rosdep install --from-paths src --ignore-src --default-yes \
    && rm -rf /var/lib/apt/lists/*

# For a smaller, CPU-only image: --build-arg TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu
ARG TORCH_INDEX_URL
ENV VIRTUAL_ENV=/opt/humannet/.venv PATH=/opt/humannet/.venv/bin:$PATH
RUN python3 -m venv --system-site-packages .venv \
    && touch .venv/COLCON_IGNORE \
    && python -m pip install --no-cache-dir --upgrade pip \
    && numpy_major=$(python -c 'import numpy; print(numpy.__version__[0])') \
    && if [ -n "$TORCH_INDEX_URL" ]; then \
        python -m pip install --no-cache-dir torch --index-url "$TORCH_INDEX_URL"; fi \
    && python -m pip install --no-cache-dir "./src/humannet_ros[ros]" "numpy==$numpy_major.*"

RUN source "/opt/ros/$ROS_DISTRO/setup.bash" \
    && python -m colcon build --packages-select humannet_ros \
    && rm -rf build log \
    && sed --in-place '/^exec/i source /opt/humannet/install/setup.bash' /ros_entrypoint.sh

# Compiled kernels and networks depend on the CPU, so they are cached at run time, with the models.
ENV XDG_CACHE_HOME=/cache
RUN mkdir --mode=1777 /cache
VOLUME /cache

CMD ["ros2", "launch", "humannet_ros", "pipeline.launch.py"]
