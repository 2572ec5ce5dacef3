import { systemCode, toKubecredError } from '../core/error.js';
import { printError } from './output.js';
import { runProgram } from './program.js';

// Node's own report would show a stack, and an error's fields may hold a secret.
process.on('uncaughtException', (error) => {
  // The reader has gone, as after `| head`.
  if (systemCode(error) === 'EPIPE') process.exit();
  printError(toKubecredError(error));
  process.exit(1);
});

void runProgram(process.argv.slice(2));
