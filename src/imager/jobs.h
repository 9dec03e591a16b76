/* jobs.h - all that kosa8-image does. Each comment gives the request, and then the result. */
#pragma once

#include "imager/link.h"

/* {layers, limit}, with the layers as inputs -> {diff_ids}, and one tar archive as output */
ImagerJob job_flatten;
/* {}, with an archive as input -> {}, after its images */
ImagerJob job_load;
/* {image} -> {manifest}, after the image */
ImagerJob job_pull;
/* {image} -> {manifest, config, parts}, as image/artifact.h has them */
ImagerJob job_find_snapshot;
/* {image, part}, with one of those descriptors -> {}, after the blob */
ImagerJob job_pull_part;
/* {image, manifest}, with the config and the layers as inputs -> {} */
ImagerJob job_push;
/* {registry} -> {} */
ImagerJob job_login;

/* {binds: [{name, path, read_only}]}, with each path open as an input. Returns a folder that holds
 * them all, or -1. */
int job_share(const json_t *request, GError **error);
