/* tool_policy.h - the signed policy's word on a tool. No I/O. */
#pragma once

#include "govern/policy.h"
#include "rules/engine.h"

/* `tool` is SERVER__TOOL. Once a policy is installed, a tool that it does not name is denied. */
RuleEffect tool_policy_judge(const Policy *policy, const char *tool);
