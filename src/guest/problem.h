/* problem.h - why the last thing failed. guestd does one thing at a time, so one text serves. */
#pragma once

#include <stdbool.h>

/* Each returns false, for `return problem(...)`. The second appends errno's text. */
bool problem(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool problem_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *problem_text(void);
/* Prints the text on standard error, which for PID 1 is the console. */
void problem_report(void);
