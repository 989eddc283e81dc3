# nvcc with the CUDA runtime's headers and its static library.
ARG BASE
FROM $BASE
ARG FOLDER
COPY . $FOLDER
ENV PATH=$FOLDER/toolkit/bin:$PATH CUDA_HOME=$FOLDER/toolkit
