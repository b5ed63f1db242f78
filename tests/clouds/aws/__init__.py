"""A stand-in AWS: moto, plus the identities, delays, limits and refusals that moto leaves out.

One process is one cloud. It holds any number of organizations, so that tests can share it and never meet.
"""

import os

os.environ["MOTO_IAM_LOAD_MANAGED_POLICIES"] = "true"
os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
os.environ["MOTO_DISABLE_GLOBAL_CORS"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
