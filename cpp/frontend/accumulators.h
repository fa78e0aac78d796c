// Turns `total += term` in a loop over edges into a reduction, so that the IR needs no loops.
#pragma once

#include <optional>

#include "frontend/context.h"

namespace vicinal::frontend {

/// The operation on these two operands, if it is a step of accumulation.
std::optional<Value> accumulate(Context& context, std::string_view operation, const Value& a, const Value& b);

/// One variable's accumulator after a run-time branch.
Value merge_accumulators(Context& context, Expr condition, const Accumulator& yes, const Accumulator& no);

/// The variable's value after the loop over `sequence`, which has been left.
Value finish_accumulator(Context& context, const Accumulator& accumulator, const Sequence& sequence,
                         const Value& initial);

}  // namespace vicinal::frontend
