export const cloudCodes = {
  'eks-credentials-missing': 'The AWS credentials or profile do not exist.',
  'eks-credentials-failed': 'The AWS credentials have expired, or their source failed.',
  'eks-config-invalid': 'The AWS settings are unreadable or contradictory.',
  'eks-unsupported': 'The AWS settings need the aws CLI, as MFA does.',
  'eks-role-refused': 'STS refused the request to assume the role.',
  'eks-sts-unreachable': 'STS is unreachable or failing.',
  'cloud-credentials-missing': 'There are no Google Cloud, Azure or DigitalOcean credentials.',
  'cloud-credentials-invalid': "The cloud's credentials are unreadable or damaged.",
  'cloud-unsupported': "The login needs the cloud's own program, as a person's does.",
  'cloud-login-refused': "The cloud's token service refused the credentials.",
  'cloud-unreachable': "The cloud's token service is unreachable, failing, or answers with a web page.",
} as const;
