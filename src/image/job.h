/* job.h - one run of kosa8-image, the helper that meets registries, archives and layers.
 *
 * It confines itself, and is not believed: the daemon hashes each blob as it stores it. */
#pragma once

#include "image/work.h"

typedef struct Job Job;

typedef struct {
    json_t *request;         /* taken; see message.h */
    const char *credentials; /* or NULL */
    const Chain *inputs;     /* layers for it to read, or NULL */
    const GArray *fds;       /* of int: more inputs, or NULL */
    const int *output;       /* its standard output, or NULL */
} JobOptions;

Job *job_start(const Work *work, const JobOptions *options, GError **error);
/* Ends the helper, and lets go of its blobs. */
void job_free(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

/* Serves the helper until it is done, and returns its result. */
json_t *job_finish(Job *job, GError **error);
/* Afterwards: the images that it found, and the blobs that they name, all borrowed. */
const json_t *job_images(const Job *job);
Layer *job_blob(const Job *job, const char *digest, GError **error);
/* The descriptor that came with the result, or -1. The caller closes it. */
int job_take_descriptor(Job *job);
