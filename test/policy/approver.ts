import { until } from '../../lab/index.js';
import { owned } from '../support/fixtures.js';

/** `answer` waits for the next question, answers it, and returns what was shown. */
export async function startApprove(scratch, env) {
  const running = await owned(scratch.startCli(['approve'], { env }));
  await running.waitFor(/Waiting for requests/);
  let read = 0;
  const question = async () => {
    const end = await until(() => running.output().stdout.indexOf('[y/n/k/a] ', read) + 1);
    return running.output().stdout.slice(read, (read = end));
  };
  const say = (line) => running.child.stdin.write(`${line}\n`);
  return { ...running, question, say, answer: (line) => question().finally(() => say(line)) };
}
