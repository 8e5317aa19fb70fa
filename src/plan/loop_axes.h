// Reshapes the loops of a program so that its offsets are simple and its last axis is long.
#pragma once

#include "plan/loop_program.h"

namespace tenon::plan {

/// Splits axes that offsets divide, and joins neighbours that they treat as one. Inner axes that no store uses stay
/// last if `reducesRows`, and otherwise move before the last outer axis.
void arrangeAxes(LoopProgram& program, bool reducesRows);

/// Sets Instruction::axes.
void markVaryingAxes(LoopProgram& program);

}  // namespace tenon::plan
