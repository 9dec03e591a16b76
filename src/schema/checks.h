/* checks.h - what each keyword asserts. */
#pragma once

#include "schema/trial.h"

/* About the value itself. */
Check check_type, check_enum, check_const, check_multiple_of;
Check check_minimum, check_maximum, check_exclusive_minimum, check_exclusive_maximum;
Check check_min_size, check_max_size, check_pattern, check_unique_items, check_required;

/* By other schemas. */
Check check_ref, check_all_of, check_any_of, check_one_of, check_not, check_if, check_dependencies;
Check check_items, check_prefix_items, check_additional_items, check_contains;
Check check_properties, check_pattern_properties, check_additional_properties, check_property_names;
Check check_unevaluated_items, check_unevaluated_properties;

bool schema_is_integer(const json_t *value);
bool schema_is_type_name(const char *name);
