from .formatting import format_list as format_list
from .formatting import format_metric as format_metric
from .formatting import format_metrics_table as format_metrics_table
from .formatting import format_paragraph as format_paragraph
from .formatting import get_metric_value as get_metric_value
from .study import Study as Study
