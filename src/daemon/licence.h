/* licence.h - the routes that install and show the site licence. */
#pragma once

#include "daemon/request.h"

Handler serve_licence, serve_licence_install;
