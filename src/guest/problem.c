#include "guest/problem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "channel/wire/request.h"

static char text[WIRE_MAX_MESSAGE + 1];

bool problem(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return false;
}

bool problem_errno(const char *format, ...)
{
    const char *cause = strerror(errno);
    char action[WIRE_MAX_MESSAGE - 100];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    return problem("%s: %s", action, cause);
}

const char *problem_text(void)
{
    return text;
}

void problem_report(void)
{
    (void)fprintf(stderr, "kosa8-guestd: %s\n", text);
}
