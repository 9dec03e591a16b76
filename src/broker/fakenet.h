/* fakenet.h - plays every server on the internet, and reports what it is asked. It never dials. */
#pragma once

#include "broker/session.h"

void fakenet_serve(Session *session, const EgressSettings *settings);
