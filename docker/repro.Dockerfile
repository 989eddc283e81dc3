# One of the parts that judge a repro case: a Python, a disassembler, a HIP runtime, or manygpu.
ARG BASE
FROM $BASE
ARG FOLDER
COPY . $FOLDER
