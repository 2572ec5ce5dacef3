// oidc-provider prints advice for production use, some of it while it loads, and has no setting against that.
for (const method of ['info', 'warn'] as const) {
  const print = console[method];
  console[method] = (...args: unknown[]): void => {
    if (!/oidc-provider (?:WARNING|NOTICE): /.test(String(args[0]))) print(...args);
  };
}
