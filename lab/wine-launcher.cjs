// Runs under Wine, and starts programs for the lab as Windows would. Started straight from Linux, a program would get
// Wine's own PATH and profile, and Unix pipes, which Node for Windows cannot open as streams.
const { spawn } = require('node:child_process');
const { connect } = require('node:net');
const { createInterface } = require('node:readline');

const lab = connect(Number(process.argv[2]), '127.0.0.1').on('close', () => process.exit());

createInterface({ input: lab }).on('line', (line) => {
  const { id, command, args, env, cwd, input, timeout } = JSON.parse(line);
  const child = spawn(command, args, { env, cwd, timeout });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  // A program may exit without reading its input.
  child.stdin.on('error', () => {}).end(Buffer.from(input, 'base64'));
  child.on('error', (error) => (output.stderr += error.message));
  child.on('close', (code, signal) => lab.write(`${JSON.stringify({ id, code, signal, ...output })}\n`));
});
