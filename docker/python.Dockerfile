# One CPython with `build`, in the folder where cibuildwheel looks for it.
ARG BASE
FROM $BASE
ARG FOLDER
COPY . $FOLDER
