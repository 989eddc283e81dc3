#pragma once

void scale_on_gpu(float* values, int count, float factor);
