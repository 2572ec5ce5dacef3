import { basename } from 'node:path';

/** Writes NAME.cmd, which passes its arguments to a script for Node, as the commands that npm installs do. */
export async function writeBatchProgram(wine, scratch, name, script) {
  await scratch.write(`${name}.cjs`, script);
  return scratch.write(`${name}.cmd`, `@echo off\r\n"${wine.node}" "%~dp0${basename(name)}.cjs" %*\r\n`);
}
