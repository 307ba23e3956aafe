// Uses an artifact from C: in the simulator, and then through its own header.

#include "scale.h"

#include <stdio.h>

int main(int argc, char **argv) {
  float x[2][3] = {{1, 2, 3}, {4, 5, 6}}, factor = 10, out[2][3];
  RaddleOperand operands[3] = {{x, RaddleF32, 2, {2, 3}, {3, 1}},
                               {&factor, RaddleF32, 0, {0}, {0}}};
  RaddleModule *module;
  raddleExitOnError(raddleLoad(argv[argc - 1], &module));
  raddleExitOnError(raddleDescribeResults(module, operands, 3));
  operands[2].data = out;
  raddleExitOnError(raddleSimulate(module, operands, 3, NULL));
  printf("%g to %g\n", out[0][0], out[1][2]);

  operands[2].shape[0] = 1;
  if (scale_launch(module, operands[0], operands[1], operands[2], NULL, 0,
                   NULL) == RaddleInvalidArgument)
    puts(raddleLastError());
  raddleUnload(module);
  if (raddleSimulate(NULL, operands, 3, NULL) == RaddleInvalidArgument)
    puts(raddleLastError());
  return 0;
}
