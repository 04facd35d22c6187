"""The commands, in the order that `--help` lists them.

Every start imports these modules, so each loads what is slow only when its command runs.
"""

from airflow_provider_sqb.cli.commands.demo import DEMO
from airflow_provider_sqb.cli.commands.init import INIT
from airflow_provider_sqb.cli.commands.lineage import LINEAGE
from airflow_provider_sqb.cli.commands.project import COMPILE, FINGERPRINT, GRAPH
from airflow_provider_sqb.cli.commands.run import BUILD, ESTIMATE, PLAN, RUN
from airflow_provider_sqb.cli.commands.state import HISTORY, STATUS

COMMANDS = (PLAN, RUN, BUILD, ESTIMATE, STATUS, HISTORY, GRAPH, LINEAGE, FINGERPRINT, COMPILE, INIT, DEMO)
