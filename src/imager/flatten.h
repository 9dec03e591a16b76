/* flatten.h - turns an image's layers into one tar archive, with no file of the host between. */
#pragma once

#include "base/json.h"

typedef struct {
    int first_layer; /* a descriptor; the others follow it */
    unsigned layer_count;
    uint64_t limit; /* on what they unpack to */
    int output;
} Flattening;

/* Returns the digest of each layer once decompressed. In the archive, every path is unique and free
 * of links and "..", and every folder comes before what it holds. */
json_t *flatten(const Flattening *request, GError **error);
