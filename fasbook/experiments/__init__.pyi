from .datasets import load_sample_dataset as load_sample_dataset
from .run_directory import RunDirectory as RunDirectory
