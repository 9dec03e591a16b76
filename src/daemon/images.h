/* images.h - the routes that move images, which need more of a request than its arguments. */
#pragma once

#include "daemon/request.h"

Handler serve_pull, serve_push, serve_login, serve_load, serve_image_import, serve_save;
Handler serve_snapshot_push, serve_snapshot_pull;
