# clang and lld with HIP's headers and the device libraries.
ARG BASE
FROM $BASE
ARG FOLDER
COPY . $FOLDER
ENV PATH=$FOLDER/bin:$PATH ROCM_PATH=$FOLDER/toolkit HIP_DEVICE_LIB_PATH=$FOLDER/bitcode
