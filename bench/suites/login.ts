import { CLI, createScratch, stdoutOf } from '../../lab/index.js';
import { startOidcProvider } from '../../lab/oidc-provider.js';
import { withTeardown } from '../../lab/teardown.js';
import { fetchTool } from '../../lab/tools.js';
import { type Figure, formatMs, interleave } from '../measure.js';

const MADE_UP_KEYS = '[default]\naws_access_key_id = AKIDEXAMPLE\naws_secret_access_key = made-up\n';

export function measure(): Promise<Figure[]> {
  return withTeardown(async (teardown) => {
    const [provider, scratch, aws] = [await startOidcProvider(), await createScratch(), await fetchTool('aws')];
    const browser = await provider.startBrowser(scratch, 'ada');
    teardown.defer(() => Promise.all([provider.close(), browser.close(), scratch.remove()]));
    await scratch.write('empty.cjs', '');
    await scratch.write('home/.aws/credentials', MADE_UP_KEYS);
    const node =
      (...args: string[]) =>
      (): Promise<string> =>
        stdoutOf(scratch.run('node', args, { env: { BROWSER: browser.path } }));
    const getToken = node(CLI, 'get-token', ...provider.args(), '--listen-address=127.0.0.1:0');
    await getToken();

    const cached = await interleave(61, { ours: getToken, empty: node('empty.cjs') });
    const eks = await interleave(15, {
      ours: node(CLI, 'get-token', '--eks-cluster=shop', '--region=eu-west-1'),
      aws: () => stdoutOf(scratch.run(aws, ['eks', 'get-token', '--cluster-name=shop', '--region=eu-west-1'])),
    });
    await teardown.run();
    return [
      {
        name: 'get-token with a stored login, whole process, time against an empty Node script',
        value: cached.ours / cached.empty,
        atMost: 1.5,
        detail: `${formatMs(cached.ours)} and ${formatMs(cached.empty)}`,
      },
      {
        name: 'get-token for EKS, whole process, times faster than aws eks get-token',
        value: eks.aws / eks.ours,
        atLeast: 3,
        detail: `${formatMs(eks.ours)} and ${formatMs(eks.aws)}`,
      },
    ];
  });
}
