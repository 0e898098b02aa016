from workers import *
