/* builder.h - a build in progress. Each step makes an image from the one before. */
#pragma once

#include "docker/build/context.h"
#include "docker/build/dockerfile.h"
#include "docker/link.h"

typedef enum {
    BASE_ORDINARY,
    BASE_BUILT_IN,
    BASE_EMPTY,
} BaseKind;

typedef struct {
    Call *call;
    Context *context;
    json_t *given;   /* the values of --build-arg */
    json_t *network; /* of each step's sandbox */
    json_t *stages;  /* the image of each finished stage, by its name and by its number */

    /* The present stage. */
    char *image;   /* an ID */
    BaseKind base; /* what that image is */
    json_t *config;
    json_t *arguments; /* what ARG has declared */
    bool own_command;  /* it has had a CMD */
} Builder;

/* Shows a line to the user, unless the build is quiet. */
MUST_USE bool builder_say(Builder *builder, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* What words may name: the arguments, with the image's variables over them. */
json_t *builder_variables(const Builder *builder);
/* The native description of an earlier stage or of an image, which is pulled if it is missing. */
json_t *builder_find_image(Builder *builder, const char *name, bool pull, GError **error);

/* Does the work of a step in `sandbox`. */
typedef bool StepWork(Builder *builder, const char *sandbox, void *data, GError **error);
/* Runs `work` in a new sandbox of `image`, and removes that. */
MUST_USE bool builder_in_sandbox(Builder *builder, const char *image, StepWork *work, void *data,
                                 GError **error);
/* Moves on to the image that an earlier build made in the same way, or else makes it. `inputs` is
 * all that decides the result besides the text and the config. Without `work` it adds no layer. */
MUST_USE bool builder_step(Builder *builder, const char *text, const char *inputs, StepWork *work,
                           void *data, GError **error);

MUST_USE bool builder_run(Builder *builder, const Instruction *instruction, GError **error);
/* COPY and ADD. */
MUST_USE bool builder_copy(Builder *builder, const Instruction *instruction, GError **error);
