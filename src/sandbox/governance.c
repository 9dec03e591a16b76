#include "sandbox/engine.h"

Policy *engine_policy(Engine *engine)
{
    return policy_blank();
}
