/* The Compression section of INFO: the gain, and what it costs. */
#pragma once

#include "common/metric.h"

/* Their modules are the store, the compressor, the trainer and the recoder. */
extern const metric compressed_data_metrics[], compressor_metrics[], trainer_metrics[], recoder_metrics[];
