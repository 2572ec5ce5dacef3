// The package's own entry point asks the real platform, so its quoting is taken directly.
declare module 'cross-spawn/lib/util/escape.js' {
  const escape: { batchCommand(file: string): string; batchArgument(argument: string): string };
  export default escape;
}
